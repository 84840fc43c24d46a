#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string_view>
#include <type_traits>
#include <vector>

#include "text/jinja/template.h"

namespace kogia::jinja {

// The memory and the allowance of the parse or render that runs on this thread. Values own nothing
// and all go at once, so neither a cycle nor a long chain of them needs any care.
class Workspace {
 public:
  explicit Workspace(Limits limits);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

 private:
  friend void spend(std::size_t steps);
  friend void descend();
  friend void* allocate(std::size_t count, std::size_t each);

  Limits limits_;
  Limits left_;
  std::uintptr_t stack_top_;
  std::vector<std::unique_ptr<char[]>> blocks_;
  char* free_ = nullptr;
  std::size_t free_bytes_ = 0;
};

void spend(std::size_t steps);
inline void spend_on_bytes(std::size_t bytes) { spend(1 + bytes / 16); }
// Every recursive function starts with this. It takes a step and checks the stack.
void descend();
void* allocate(std::size_t count, std::size_t each);

template <class T>
T* keep(const T& object) {
  static_assert(std::is_trivially_destructible_v<T>);
  return new (allocate(1, sizeof(T))) T(object);
}

[[noreturn]] void unsupported(std::string_view what);

}  // namespace kogia::jinja
