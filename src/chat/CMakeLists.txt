kogia_layer(chat
  SOURCES argument_rules.cc markup_rules.cc
          call_style.cc chat_format.cc dsml_reader.cc encoder.cc json_call_reader.cc json_text.cc
          opener_ban.cc prompt_text.cc reply_events.cc reply_parser.cc reply_rules.cc
          template_input.cc template_renderer.cc tidy.cc
  USES text jinja grammar)
kogia_cold(kogia_chat)
