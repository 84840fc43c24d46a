#include "kogia/chat.h"

#include "python/bindings.h"

namespace kogia::python {
namespace {

void bind_messages(nb::module_& module) {
  nb::class_<Tool>(module, "Tool")
      .def(nb::init<>())
      .def_rw(KOGIA_MEMBER(Tool, name))
      .def_rw(KOGIA_MEMBER(Tool, description))
      .def_rw(KOGIA_MEMBER(Tool, parameters))
      .def_rw(KOGIA_MEMBER(Tool, strict));
  nb::class_<ToolCall>(module, "ToolCall")
      .def(nb::init<>())
      .def_rw(KOGIA_MEMBER(ToolCall, id))
      .def_rw(KOGIA_MEMBER(ToolCall, name))
      .def_rw(KOGIA_MEMBER(ToolCall, arguments));
  nb::enum_<ChatRole>(module, "ChatRole")
      .value(KOGIA_VALUE(ChatRole, system))
      .value(KOGIA_VALUE(ChatRole, developer))
      .value(KOGIA_VALUE(ChatRole, user))
      .value(KOGIA_VALUE(ChatRole, assistant))
      .value(KOGIA_VALUE(ChatRole, tool));
  nb::class_<Message>(module, "Message")
      .def(nb::init<>())
      .def_rw(KOGIA_MEMBER(Message, role))
      .def_rw(KOGIA_MEMBER(Message, content))
      .def_rw("reasoning_content", &Message::reasoning)
      .def_rw(KOGIA_MEMBER(Message, tool_calls))
      .def_rw(KOGIA_MEMBER(Message, tool_call_id))
      .def_rw(KOGIA_MEMBER(Message, name));
}

void bind_conversation(nb::module_& module) {
  nb::enum_<ToolChoice>(module, "ToolChoice")
      .value("auto", ToolChoice::automatic)
      .value(KOGIA_VALUE(ToolChoice, none))
      .value(KOGIA_VALUE(ToolChoice, required))
      .value(KOGIA_VALUE(ToolChoice, named));
  nb::enum_<ResponseFormat>(module, "ResponseFormat")
      .value(KOGIA_VALUE(ResponseFormat, text))
      .value(KOGIA_VALUE(ResponseFormat, json_schema));
  nb::enum_<ReasoningEffort>(module, "ReasoningEffort")
      .value(KOGIA_VALUE(ReasoningEffort, low))
      .value(KOGIA_VALUE(ReasoningEffort, medium))
      .value(KOGIA_VALUE(ReasoningEffort, high))
      .value(KOGIA_VALUE(ReasoningEffort, xhigh))
      .value(KOGIA_VALUE(ReasoningEffort, max));
  nb::enum_<Ending>(module, "Ending")
      .value(KOGIA_VALUE(Ending, reply))
      .value(KOGIA_VALUE(Ending, prefill));
  nb::class_<Conversation>(module, "Conversation")
      .def(nb::init<>())
      .def_rw(KOGIA_MEMBER(Conversation, messages))
      .def_rw(KOGIA_MEMBER(Conversation, tools))
      .def_rw(KOGIA_MEMBER(Conversation, tool_choice))
      .def_rw(KOGIA_MEMBER(Conversation, named_tool))
      .def_rw(KOGIA_MEMBER(Conversation, parallel_calls))
      .def_rw(KOGIA_MEMBER(Conversation, response_format))
      .def_rw(KOGIA_MEMBER(Conversation, response_schema))
      .def_rw(KOGIA_MEMBER(Conversation, thinking))
      .def_rw(KOGIA_MEMBER(Conversation, effort))
      .def_rw(KOGIA_MEMBER(Conversation, thinking_budget))
      .def_rw(KOGIA_MEMBER(Conversation, ending))
      .def_rw(KOGIA_MEMBER(Conversation, template_variables));
}

}  // namespace

void bind_chat(nb::module_& module) {
  bind_messages(module);
  bind_conversation(module);
  nb::class_<ChatPrompt>(module, "ChatPrompt").def_ro(KOGIA_MEMBER(ChatPrompt, ids));
  nb::class_<ChatFormat>(module, "ChatFormat")
      .def(nb::init<const Path&, const Tokenizer&, const Path&>(), WithoutGil())
      .def(KOGIA_MEMBER(ChatFormat, prompt), WithoutGil());

  nb::enum_<ReplyEvent::Kind>(module, "EventKind")
      .value(KOGIA_VALUE(ReplyEvent::Kind, reasoning))
      .value(KOGIA_VALUE(ReplyEvent::Kind, content))
      .value(KOGIA_VALUE(ReplyEvent::Kind, call_start))
      .value(KOGIA_VALUE(ReplyEvent::Kind, call_arguments))
      .value(KOGIA_VALUE(ReplyEvent::Kind, call_end));
  nb::class_<ReplyEvent>(module, "ReplyEvent")
      .def_ro(KOGIA_MEMBER(ReplyEvent, kind))
      .def_ro(KOGIA_MEMBER(ReplyEvent, text));
  nb::class_<ReplyParser>(module, "ReplyParser")
      .def(nb::init<const ChatPrompt&, std::vector<std::string>>())
      .def(KOGIA_MEMBER(ReplyParser, push))
      .def(KOGIA_MEMBER(ReplyParser, finish))
      .def(KOGIA_MEMBER(ReplyParser, stopped_at))
      .def(KOGIA_MEMBER(ReplyParser, message));
}

}  // namespace kogia::python
