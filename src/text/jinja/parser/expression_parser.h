#pragma once

#include <map>

#include "text/jinja/parser/lexer.h"
#include "text/jinja/parser/syntax.h"

namespace kogia::jinja {

// Reads tokens, and expressions in Jinja's order of precedence.
class ExpressionParser {
 public:
  ExpressionParser(std::string_view source, Program& program, int& line);

 protected:
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const;
  const Token& take();
  // A word is a name or a symbol.
  [[nodiscard]] bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  [[noreturn]] void unexpected(std::string_view wanted);

  Node* make(Form form, std::initializer_list<Node*> children = {});
  Node* make_string(std::string text);
  // These two take a name.
  Node* named(Form form, std::initializer_list<Node*> children = {});
  Node* variable(Form form = Form::variable);

  // One expression, or several as a tuple. `a if b` is read only with `conditionals`.
  Node* expressions(bool conditionals);
  Node* expression();
  // `name(arguments)`, applied to `subject`.
  Node* filter(Node* subject);

 private:
  Node* logical(bool either);
  Node* comparison();
  Node* binary(int level);
  Node* unary(bool filters);
  Node* primary();
  Node* number();
  Node* collection(Form form, std::string_view closing);
  Node* postfix(Node* node);
  Node* subscript(Node* object);
  Node* test(Node* subject);
  Node* arguments(Node* call);

  Program& program_;
  int& line_;
  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  std::map<std::string, std::size_t> ids_{{"loop", loop_id}};
};

}  // namespace kogia::jinja
