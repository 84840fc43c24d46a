kogia_layer(hub
  SOURCES checkpoint_files.cc download.cc http.cc hub.cc listing.cc names.cc remote.cc
          settings.cc snapshot.cc store.cc
  USES base
  LIBRARIES CURL::libcurl)
