kogia_layer(hub
  SOURCES checkpoint_files.cc digest.cc download.cc http.cc hub.cc listing.cc names.cc open_file.cc
          remote.cc settings.cc snapshot.cc store.cc
  USES base
  LIBRARIES CURL::libcurl OpenSSL::Crypto)
