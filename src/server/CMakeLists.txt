# Part of the command, not of the library, and like the command it sees only include/kogia and base.
kogia_layer(server
  SOURCES built_in_tools.cc content.cc context_edits.cc document.cc field.cc log.cc reading.cc
          relay.cc sampling_fields.cc server.cc tokenizing.cc tools.cc unread_fields.cc writer.cc
          anthropic/messages_reader.cc anthropic/messages_writer.cc
          http/acceptor.cc http/access.cc http/connection.cc http/request_parser.cc http/socket.cc
          openai/chat_completions_reader.cc openai/chat_completions_writer.cc openai/choices.cc
          openai/chunk_writer.cc openai/completions_reader.cc openai/completions_writer.cc
          openai/fill_in_the_middle.cc openai/openai.cc
          openai/responses_calls.cc openai/responses_reader.cc openai/responses_writer.cc
          openai/token_scores.cc page/markdown.cc page/page.cc
  USES base
  LIBRARIES Boost::headers PkgConfig::cmark_gfm)
target_link_libraries(kogia_server INTERFACE $<LINK_ONLY:kogia_chat> $<LINK_ONLY:kogia_scheduling>)
set_source_files_properties(http/request_parser.cc PROPERTIES COMPILE_OPTIONS -O0
                            SKIP_UNITY_BUILD_INCLUSION ON)
kogia_cold(kogia_server)
kogia_embed(kogia_server page page.html page.css "store.js client.js turns.js page.js")
