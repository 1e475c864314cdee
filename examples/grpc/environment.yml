# What the gRPC example needs besides Weir and a compiler.
channels: [conda-forge]
dependencies:
  - libgrpc=1.83
  - nlohmann_json=3.12
  - zlib
  - python=3.11  # This and the next two only for a client.
  - grpcio=1.83
  - protobuf
