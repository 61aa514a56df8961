module.exports = (fail) => {
  try {
    return require("@grpc/grpc-js");
  } catch (error) {
    return fail("@grpc/grpc-js", error);
  }
};
