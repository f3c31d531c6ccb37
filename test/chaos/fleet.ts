import type { TcpProxy } from '../support/proxy';
import type { Rig } from '../support/rig/rig';
import type { Settings, Subject } from '../support/rig/subject';

/** A place for one process, with its own links to the servers. Like an orchestrator, it replaces one that ends. */
export class Seat {
  subject!: Subject;
  /** Processes that ended though no fault told them to. */
  readonly surprises: Subject[] = [];
  private isEnding = false;

  private constructor(
    private readonly rig: Rig,
    private readonly settings: Settings,
    readonly temporal: TcpProxy,
    readonly kafka: TcpProxy[],
  ) {
    this.fill();
  }

  static async take(rig: Rig, settings: Settings): Promise<Seat> {
    const temporal = await rig.proxy(rig.temporalAddress);
    const kafka = await Promise.all(rig.brokers.map((broker) => rig.proxy(broker)));
    const kafkaProxies = Object.fromEntries(rig.brokers.map((broker, at) => [broker, kafka[at].address]));
    return new Seat(rig, { ...settings, temporalAddress: temporal.address, kafkaProxies }, temporal, kafka);
  }

  get consumes(): boolean {
    return this.settings.only !== 'worker';
  }

  async replace(how: 'kill' | 'stop'): Promise<void> {
    await this.vacate(how);
    this.fill();
  }

  async vacate(how: 'kill' | 'stop'): Promise<void> {
    this.isEnding = true;
    await this.subject[how]();
  }

  private fill(): void {
    const subject = (this.subject = this.rig.run(this.settings));
    this.isEnding = false;
    void subject.ended.then(() => {
      if (this.isEnding || this.subject !== subject) return;
      // One that starts during an outage gives up, as it should.
      if (subject.logs(/"Started"/).length > 0) this.surprises.push(subject);
      this.fill();
    });
  }
}
