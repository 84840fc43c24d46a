#include "base/digest.h"

#include <array>

#include "base/fail.h"

namespace kogia {

Digest::Digest(const EVP_MD* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), algorithm, nullptr) != 1) {
    fail("libcrypto cannot compute the hashes that verify files");
  }
}

Digest Digest::sha256() { return Digest(EVP_sha256()); }

Digest Digest::git_blob(Size size) {
  Digest digest(EVP_sha1());
  digest.add(fmt::format("blob {}", size) + '\0');
  return digest;
}

void Digest::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), bytes.data(), &size);
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += fmt::format("{:02x}", bytes[i]);
  return text;
}

}  // namespace kogia
