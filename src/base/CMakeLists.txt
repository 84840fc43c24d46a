kogia_layer(base
  SOURCES ascii.cc child_process.cc digest.cc json.cc json_writer.cc ordered_json.cc parse_double.cc
          python_escape.cc resources.cc thread_pool.cc topology.cc fs/file_access.cc fs/file_kind.cc
          fs/file_watch.cc fs/files.cc fs/mapping.cc fs/open_file.cc fs/output.cc
          fs/private_files.cc fs/scattered_reads.cc fs/spill_file.cc fs/staging.cc
          fs/streamed_reads.cc
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::hwloc Threads::Threads)
