import cluster from "node:cluster";

cluster.setupPrimary({ exec: "worker.mjs" });
cluster.fork();
cluster.fork();
