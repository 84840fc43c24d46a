# Part of the command, not of the library, and like the command it sees only include/kogia and base.
kogia_layer(server
  SOURCES acceptor.cc access.cc built_in_tools.cc chat_completions_reader.cc
          chat_completions_writer.cc chunk_writer.cc completions_reader.cc completions_writer.cc
          connection.cc content.cc context_edits.cc document.cc field.cc journal.cc
          messages_reader.cc messages_writer.cc openai.cc orders.cc reading.cc request_parser.cc
          responses_calls.cc responses_reader.cc responses_writer.cc sampling_fields.cc server.cc
          socket.cc token_scores.cc tools.cc unread_fields.cc writer.cc
  USES base
  LIBRARIES Boost::headers)
target_link_libraries(kogia_server INTERFACE $<LINK_ONLY:kogia_chat> $<LINK_ONLY:kogia_generation>)
set_source_files_properties(request_parser.cc PROPERTIES COMPILE_OPTIONS -O0
                            SKIP_UNITY_BUILD_INCLUSION ON)
kogia_cold(kogia_server)
