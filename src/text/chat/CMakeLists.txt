kogia_layer(chat
  SOURCES call_style.cc chat_format.cc json_text.cc constraints/argument_rules.cc
          constraints/call_grammar.cc constraints/markup_rules.cc constraints/opener_ban.cc
          constraints/reply_constraint.cc constraints/reply_rules.cc prompt/encoder.cc
          prompt/normalize.cc prompt/prefill.cc prompt/prompt_text.cc prompt/template_input.cc
          prompt/template_renderer.cc prompt/transcripts.cc prompt/typescript_tools.cc
          reply/call_parser.cc reply/call_reader.cc reply/json_scanner.cc reply/reply_events.cc
          reply/reply_reader.cc
  USES text jinja grammar)
kogia_cold(kogia_chat)
