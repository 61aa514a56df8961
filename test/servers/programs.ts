/** A program that tests or benchmarks run, and where to get it. */
export interface Program {
  /** The file name of its executable. */
  readonly binary: string;
  /** The environment variable that overrides the search with a full path. */
  readonly variable: string;
  /** Where packages put it outside PATH. A `*` stands for a version, and the newest wins. */
  readonly folders: readonly string[];
  /** Arguments with which it must succeed. An executable that fails them, such as a Python without a module, is passed over. */
  readonly probe?: readonly string[];
  /** Only the benchmarks use it, so it is installed only when it is named. */
  readonly isForBenchmarks?: boolean;
  /** Its packages on Debian and Ubuntu, conda-forge and Homebrew. */
  readonly apt?: readonly string[];
  readonly conda?: readonly string[];
  readonly brew?: readonly string[];
}

/** A Python that can import the given modules. */
function python(modules: readonly string[], packages: Pick<Program, "apt" | "conda">): Program {
  const probe = ["-c", `import ${modules.join(", ")}`];
  return { binary: "python3", variable: "WIREPACT_PYTHON", folders: ["/usr/bin"], probe, ...packages };
}

export const programs = {
  postgres: {
    binary: "postgres",
    variable: "WIREPACT_POSTGRES",
    folders: [
      "/usr/lib/postgresql/*/bin",
      "/usr/pgsql-*/bin",
      "/opt/homebrew/opt/postgresql@*/bin",
      "/usr/local/opt/postgresql@*/bin",
    ],
    apt: ["postgresql"],
    conda: ["postgresql"],
    brew: ["postgresql@17"],
  },
  rabbitmq: {
    binary: "rabbitmq-server",
    variable: "WIREPACT_RABBITMQ",
    folders: ["/usr/lib/rabbitmq/bin", "/opt/homebrew/opt/rabbitmq/sbin", "/usr/local/opt/rabbitmq/sbin"],
    apt: ["rabbitmq-server"],
    conda: ["rabbitmq-server"],
    brew: ["rabbitmq"],
  },
  // Kafka is a folder of jars, which Maven fetches. What must be installed is a Java to run them.
  kafka: {
    binary: "java",
    variable: "WIREPACT_JAVA",
    folders: ["/usr/lib/jvm/*/bin", "/opt/homebrew/opt/openjdk/bin", "/usr/local/opt/openjdk/bin"],
    // A Java before 17 does not know this flag.
    probe: ["--enable-native-access=ALL-UNNAMED", "-version"],
    apt: ["openjdk-17-jre-headless"],
    conda: ["openjdk=17"],
    brew: ["openjdk"],
  },
  maven: { binary: "mvn", variable: "WIREPACT_MAVEN", folders: [], apt: ["maven"], conda: ["maven"], brew: ["maven"] },
  kcat: { binary: "kcat", variable: "WIREPACT_KCAT", folders: [], apt: ["kcat"], brew: ["kcat"] },
  consul: {
    binary: "consul",
    variable: "WIREPACT_CONSUL",
    folders: [],
    // conda-forge's only build is a static binary for x86-64 Linux. Other processors run it under qemu.
    ...(process.platform === "linux" && { conda: ["--platform", "linux-64", "--no-deps", "consul"] }),
    brew: ["hashicorp/tap/consul"],
  },
  qemu: { binary: "qemu-x86_64-static", variable: "WIREPACT_QEMU", folders: [], apt: ["qemu-user-static"] },
  pgbouncer: {
    binary: "pgbouncer",
    variable: "WIREPACT_PGBOUNCER",
    folders: ["/usr/sbin"],
    apt: ["pgbouncer"],
    brew: ["pgbouncer"],
  },
  redis: {
    binary: "redis-server",
    variable: "WIREPACT_REDIS",
    folders: [],
    // Debian's is a link to redis-check-rdb, which is a server only when it is run through the link.
    probe: ["--version"],
    isForBenchmarks: true,
    apt: ["redis-server"],
    conda: ["redis-server"],
    brew: ["redis"],
  },
  chromium: {
    binary: "chromium",
    variable: "WIREPACT_CHROMIUM",
    folders: ["/snap/bin"],
    apt: ["chromium"],
    brew: ["chromium"],
  },
  curl: { binary: "curl", variable: "WIREPACT_CURL", folders: [], apt: ["curl"], conda: ["curl"], brew: ["curl"] },
  sqlite3: {
    binary: "sqlite3",
    variable: "WIREPACT_SQLITE3",
    folders: [],
    apt: ["sqlite3"],
    conda: ["sqlite"],
    brew: ["sqlite"],
  },
  python: python(["pty"], { apt: ["python3"], conda: ["python"] }),
  "python-pika": python(["pika"], { apt: ["python3-pika"], conda: ["python", "pika"] }),
  "python-zmq": python(["zmq"], { apt: ["python3-zmq"], conda: ["python", "pyzmq"] }),
  "python-grpc": python(["grpc", "grpc_tools.protoc", "google.protobuf"], {
    apt: ["python3-grpcio", "python3-grpc-tools", "python3-protobuf"],
    conda: ["python", "grpcio", "grpcio-tools", "protobuf"],
  }),
} satisfies Record<string, Program>;

export type ProgramName = keyof typeof programs;
