#include "text/tokenizer/files/tokenizer_file.h"

#include "base/fail.h"
#include "base/fs/files.h"

namespace kogia {
namespace {

constexpr Size largest_file = 256'000'000;
constexpr std::size_t deepest_nesting = 128;

// Receives the events of nlohmann's SAX parser, under the names that it calls.
class Builder {
 public:
  Builder(TokenizerFile& result, std::string_view file) : result_(result), file_(file) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  bool binary(const Json::binary_t& value) { return add(value); }
  bool start_array(std::size_t /*size*/) { return open(Json::array()); }
  bool start_object(std::size_t /*size*/) { return open(Json::object()); }
  bool end_array() { return close(); }
  bool end_object() { return close(); }

  bool key(const std::string& name) {
    key_ = name;
    if (open_.size() == 1) in_model_ = name == "model";
    if (open_.size() == 2) in_vocab_ = name == "vocab";
    return true;
  }

  bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                   const Json::exception& error) {
    refuse_json(file_, error);
  }

 private:
  Json& next_value() {
    if (open_.empty()) return result_.settings;
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back();
    if (open_.size() == 3 && in_model_ && in_vocab_) {
      return result_.vocab.emplace_back(key_, nullptr).second;
    }
    return parent[key_];
  }

  bool add(Json value) {
    next_value() = std::move(value);
    return true;
  }

  bool open(Json container) {
    if (open_.size() == deepest_nesting) {
      fail("{} is nested more than {} levels deep", file_, deepest_nesting);
    }
    open_.push_back(&(next_value() = std::move(container)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  TokenizerFile& result_;
  std::string_view file_;
  std::vector<Json*> open_;  // the arrays and objects around the next value, outermost first
  std::string key_;
  bool in_model_ = false;
  bool in_vocab_ = false;
};

}  // namespace

TokenizerFile parse_tokenizer_file(const std::string& file) {
  TokenizerFile result;
  Builder builder(result, file);
  Json::sax_parse(read_file(file, largest_file), &builder);
  return result;
}

}  // namespace kogia
