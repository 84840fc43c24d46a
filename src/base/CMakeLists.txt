kogia_layer(base
  SOURCES files.cc json.cc platform.cc thread_pool.cc
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json PkgConfig::hwloc Threads::Threads)
