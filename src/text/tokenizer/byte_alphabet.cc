#include "text/tokenizer/byte_alphabet.h"

#include <array>

#include "text/utf8.h"

namespace kogia {
namespace {

// Visible Latin-1 characters stand for themselves. The other 68 bytes count up from U+0100.
constexpr auto letter_of_byte = [] {
  std::array<char32_t, 256> letters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < letters.size(); ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = visible ? byte : spare++;
  }
  return letters;
}();

constexpr auto byte_of_letter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[letter_of_byte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string spell(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) append_character(spelling, letter_of_byte[byte]);
  return spelling;
}

std::string unspell(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const Character letter = first_character(rest);
    if (letter.code >= byte_of_letter.size() || byte_of_letter[letter.code] < 0) {
      return std::string(spelling);
    }
    bytes += static_cast<char>(byte_of_letter[letter.code]);
    rest.remove_prefix(letter.bytes);
  }
  return bytes;
}

bool spells_every_byte(const Vocabulary& vocabulary) {
  for (int byte = 0; byte < 256; ++byte) {
    if (!vocabulary.find(spell(std::string(1, static_cast<char>(byte))))) return false;
  }
  return true;
}

}  // namespace kogia
