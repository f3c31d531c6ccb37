import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.*;

/** Kafka's own client, driven a line at a time. Bytes are hexadecimal, and "-" is null. */
public class Client {
  static String brokers;
  static final Map<String, KafkaProducer<byte[], byte[]>> producers = new HashMap<>();
  static final Map<String, List<Future<?>>> sent = new HashMap<>();
  static final Map<String, KafkaConsumer<byte[], byte[]>> members = new HashMap<>();

  public static void main(String[] args) throws IOException {
    brokers = args[0];
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      try {
        System.out.println("ok " + run(line.split(" ", -1)));
      } catch (Exception error) {
        System.out.println("no " + error.toString().replace('\n', ' '));
      }
    }
    Runtime.getRuntime().halt(0);
  }

  static String run(String[] words) throws Exception {
    var name = words[1];
    var producer = producers.get(name);
    switch (words[0]) {
      case "open" -> { // name, settings
        var settings = settings(Arrays.copyOfRange(words, 2, words.length));
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        if (settings.containsKey("transactional.id")) producer.initTransactions();
        producers.put(name, producer);
        sent.put(name, new ArrayList<>());
      }
      case "send" -> { // name, topic, timestamp, key, value, each header's name and value
        var record = new ProducerRecord<>(words[2], null, Long.valueOf(words[3]), bytes(words[4]), bytes(words[5]));
        for (int i = 6; i < words.length; i += 2) {
          record.headers().add(new String(bytes(words[i]), "UTF-8"), bytes(words[i + 1]));
        }
        sent.get(name).add(producer.send(record));
      }
      case "send-empty" -> { // name, topic, count
        var record = new ProducerRecord<byte[], byte[]>(words[2], 0, System.currentTimeMillis(), null, null);
        for (int left = Integer.parseInt(words[3]); left > 0; left--) sent.get(name).add(producer.send(record));
      }
      case "flush" -> {
        producer.flush();
        for (var each : sent.put(name, new ArrayList<>())) each.get();
      }
      case "begin" -> producer.beginTransaction();
      case "commit" -> producer.commitTransaction();
      case "abort" -> producer.abortTransaction();
      case "read" -> {
        return read(new TopicPartition(name, 0));
      }
      case "poll" -> { // group, topic; answers with the number of partitions assigned
        var member = members.computeIfAbsent(name, group -> consumer("group.id=" + group, "group.protocol=consumer"));
        if (member.subscription().isEmpty()) member.subscribe(List.of(words[2]));
        member.poll(Duration.ofMillis(50));
        return String.valueOf(member.assignment().size());
      }
      case "scram" -> { // user, mechanism, password
        try (var admin = Admin.create(settings())) {
          var credential = new ScramCredentialInfo(ScramMechanism.fromMechanismName(words[2]), 4096);
          admin.alterUserScramCredentials(List.of(new UserScramCredentialUpsertion(name, credential, words[3]))).all().get();
        }
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return "";
  }

  /** Records are joined by commas, and their fields by spaces. */
  static String read(TopicPartition partition) throws IOException {
    var records = new StringJoiner(",");
    try (var consumer = consumer("fetch.max.wait.ms=10")) {
      consumer.assign(List.of(partition));
      consumer.seekToBeginning(List.of(partition));
      long end = consumer.endOffsets(List.of(partition)).get(partition);
      while (consumer.position(partition) < end) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          var fields = new StringJoiner(" ").add(hex(record.key())).add(hex(record.value()));
          for (Header header : record.headers()) fields.add(hex(header.key().getBytes("UTF-8"))).add(hex(header.value()));
          records.add(fields.toString());
        }
      }
    }
    return records.toString();
  }

  static KafkaConsumer<byte[], byte[]> consumer(String... settings) {
    return new KafkaConsumer<>(settings(settings), new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  static Properties settings(String... pairs) {
    var settings = new Properties();
    settings.put("bootstrap.servers", brokers);
    for (var pair : pairs) settings.put(pair.split("=")[0], pair.split("=")[1]);
    return settings;
  }

  static byte[] bytes(String word) {
    return word.equals("-") ? null : HexFormat.of().parseHex(word);
  }

  static String hex(byte[] bytes) {
    return bytes == null ? "-" : HexFormat.of().formatHex(bytes);
  }
}
