kogia_layer(hub
  SOURCES checkpoint_files.cc download.cc gguf_choice.cc headers.cc http.cc hub.cc listing.cc
          names.cc remote.cc settings.cc snapshot.cc store.cc
  USES io
  LIBRARIES CURL::libcurl)
kogia_cold(kogia_hub)
