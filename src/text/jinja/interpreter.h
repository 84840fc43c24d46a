#pragma once

#include "text/jinja/builtins/builtins.h"
#include "text/jinja/parser/syntax.h"
#include "text/jinja/variables.h"

namespace kogia::jinja {

// One run of a program. `line` follows the work, so that it says where an error is.
class Interpreter {
 public:
  Interpreter(std::vector<Value> globals, int& line)
      : variables_(std::move(globals)), line_(line) {}

  // What a scope prints.
  Text capture(const Node& scope);

 private:
  enum class Flow : std::uint8_t { next, stop, skip };

  Flow run(const Node& node, Text& out);
  // Runs the statements in the top frame.
  Flow run_all(const Node& block, Text& out);
  Flow run_loop(const Node& node, Text& out);
  void assign(const Node& target, const Value& value);
  Value call_macro(const Macro& macro, const Arguments& arguments);

  Value evaluate(const Node& node);
  Value operand(const Node& node, std::size_t index);
  Value collect(const Node& node);
  Value look_into(const Node& node);
  Value compare(const Node& node);
  Value invoke(const Node& node);

  Variables variables_;
  int& line_;
};

}  // namespace kogia::jinja
