import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;

/** The handler that every JVM contestant runs, and its score. ../work.js is its twin. */
final class Work {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final ScheduledExecutorService TIMER = Executors.newSingleThreadScheduledExecutor();
  private static final JsonNode SETUP = parse(System.getenv("RACE"));
  private static final byte[] STATE = new byte[number("records")]; // 1: failed once, 2: done
  private static final Map<String, Integer> LAST_OF_KEY = new HashMap<>();
  private static final List<Long> LATENCIES = new ArrayList<>();
  private static final int WAIT_MS = number("waitMs"), RATE = number("rate");
  private static long began, done, repeated, reordered;

  static String text(String name) { return SETUP.get(name).asText(); }
  static int number(String name) { return SETUP.get(name).asInt(); }

  static Map<String, Object> consumerSettings() {
    var text = "org.apache.kafka.common.serialization.StringDeserializer";
    return new HashMap<>(Map.of("bootstrap.servers", text("brokers"), "group.id", text("group"), "auto.offset.reset", "earliest",
        "enable.auto.commit", "false", "key.deserializer", text, "value.deserializer", text));
  }

  /** Holds its thread while it waits. */
  static void handle(String value) {
    var order = begin(value);
    try { if (WAIT_MS > 0) Thread.sleep(WAIT_MS); } catch (InterruptedException e) { throw new IllegalStateException(e); }
    finish(order);
  }

  /** Waits without holding a thread. */
  static CompletableFuture<Boolean> handleAsync(String value) {
    var order = begin(value);
    Executor later = WAIT_MS > 0 ? task -> TIMER.schedule(task, WAIT_MS, TimeUnit.MILLISECONDS) : Runnable::run;
    return CompletableFuture.supplyAsync(() -> finish(order), later);
  }

  private static JsonNode parse(String value) {
    try { return JSON.readTree(value); } catch (Exception e) { throw new IllegalArgumentException(e); }
  }

  private static JsonNode begin(String value) {
    var order = parse(value);
    if (order.get("id").asInt() < 0) System.out.println("READY");
    else synchronized (Work.class) {
      if (began == 0) {
        began = System.nanoTime();
        TIMER.schedule(Work::report, number("seconds"), TimeUnit.SECONDS);
      }
      if (RATE > 0) LATENCIES.add(System.currentTimeMillis() - order.get("sent").asLong());
    }
    return order;
  }

  private static synchronized boolean finish(JsonNode order) {
    int id = order.get("id").asInt();
    if (id < 0) return true;
    if (STATE[id] == 2) return ++repeated > 0;
    if (order.get("fail").asBoolean() && STATE[id] == 0) {
      STATE[id] = 1;
      throw new IllegalStateException("the service is busy");
    }
    STATE[id] = 2;
    var last = LAST_OF_KEY.put(order.get("key").asText(), id);
    if (last != null && last > id) reordered++;
    if (++done == STATE.length) report();
    return true;
  }

  private static synchronized void report() {
    Collections.sort(LATENCIES);
    var speed = RATE > 0
        ? "\"p50Ms\":%d,\"p99Ms\":%d".formatted(LATENCIES.get(LATENCIES.size() / 2), LATENCIES.get(LATENCIES.size() * 99 / 100))
        : "\"perSecond\":%d".formatted(Math.round(done * 1e9 / (System.nanoTime() - began)));
    try {
      long peakMb = Long.parseLong(Files.readString(Path.of("/proc/self/status")).replaceAll("(?s).*VmHWM:\\s+(\\d+).*", "$1")) / 1024;
      System.out.printf("RESULT {%s,\"done\":%d,\"repeated\":%d,\"reordered\":%d,\"peakMb\":%d}%n", speed, done, repeated, reordered, peakMb);
    } catch (java.io.IOException e) { throw new java.io.UncheckedIOException(e); }
  }
}
