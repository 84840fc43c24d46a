#pragma once

#include <vector>

#include "text/jinja/value.h"

namespace kogia::jinja {

// A stack of frames of variables. Each frame sees its parent, and only the top one is written.
class Variables {
 public:
  class Frame {
   public:
    Frame(Variables& variables, std::size_t parent);
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    ~Frame();

   private:
    Variables& variables_;
  };

  // `globals` has a value for every id.
  explicit Variables(std::vector<Value> globals) : globals_(std::move(globals)) {}

  // `nowhere` when there is no frame.
  [[nodiscard]] std::size_t top() const { return frames_.size() - 1; }
  // Tells a frame from a later one at the same place. It is 0 for a place without a frame.
  [[nodiscard]] std::size_t serial(std::size_t frame) const;

  [[nodiscard]] const Value& get(std::size_t id) const;
  void set(std::size_t id, const Value& value);

 private:
  struct Extent {
    std::size_t parent;
    std::size_t begin;
    std::size_t end;
    std::size_t serial;
  };

  [[nodiscard]] std::size_t find(const Extent& frame, std::size_t id) const;

  std::vector<Value> globals_;
  std::vector<Extent> frames_;
  std::vector<std::size_t> ids_;
  std::vector<Value> values_;
  std::size_t frames_made_ = 0;
};

}  // namespace kogia::jinja
