#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <string>

#include "base/fail.h"
#include "text/tokenizer/pattern_syntax.h"

namespace kogia {
namespace {

constexpr std::uint32_t backtracking_kibibytes = 1 << 19;

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

Pattern Pattern::of_pcre2(std::string_view source) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  Pattern pattern;
  pattern.code_.reset(
      pcre2_compile(code_units(source), source.size(), PCRE2_UTF, &error, &offset, nullptr),
      pcre2_code_free);
  if (!pattern.code_) throw Error(describe(error));
  // Where the system forbids generated code this fails, and the interpreter runs instead.
  pcre2_jit_compile(pattern.code_.get(), PCRE2_JIT_COMPLETE);
  return pattern;
}

// Oniguruma's ^ and $ match at every line, and only \n ends a line.
Pattern::Pattern(std::string_view source) try
    : Pattern(of_pcre2("(*LF)(?m)" + oniguruma_to_pcre2(source))) {
} catch (const Error& error) {
  fail("the pre_tokenizer pattern \"{:.100}\" cannot be used: {}", source, error.what());
}

Matcher::Matcher()
    : limits_(pcre2_match_context_create(nullptr), pcre2_match_context_free),
      result_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free) {
  if (!limits_ || !result_) throw std::bad_alloc();
  pcre2_set_heap_limit(limits_.get(), backtracking_kibibytes);
}

std::optional<Matcher::Match> Matcher::find(const Pattern& pattern, std::string_view text,
                                            std::size_t from) {
  // Enough steps to back out of any long run, and too few for a pattern that explodes.
  const std::uint64_t steps = 10'000'000 + 32 * std::uint64_t{text.size()};
  pcre2_set_match_limit(limits_.get(), std::min<std::uint64_t>(steps, INT32_MAX));
  const auto search = [&](std::uint32_t options) {
    return pcre2_match(pattern.code_.get(), code_units(text), text.size(), from,
                       PCRE2_NO_UTF_CHECK | options, result_.get(), limits_.get());
  };
  int status = search(0);
  // A repeated group can outgrow the 32 kB that generated code takes of the stack.
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(PCRE2_NO_JIT);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) fail("a pre_tokenizer pattern cannot split this text: {}", describe(status));
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(result_.get());
  return Match{offsets[0], offsets[1]};
}

}  // namespace kogia
