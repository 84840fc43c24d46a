kogia_layer(chat
  SOURCES argument_rules.cc call_grammar.cc call_reader.cc call_style.cc chat_format.cc
          dsml_parser.cc encoder.cc json_call_parser.cc json_text.cc markup_rules.cc opener_ban.cc
          prefill.cc prompt_text.cc reply_constraint.cc reply_events.cc reply_reader.cc reply_rules.cc
          template_input.cc template_renderer.cc tidy.cc
  USES text jinja grammar)
kogia_cold(kogia_chat)
