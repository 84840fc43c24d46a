#pragma once

#include <openssl/evp.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace kogia {

// The hashes by which the hub names blobs, and by which saved state is checked.
class Digest {
 public:
  static Digest sha256();
  // SHA-1 over git's header and `size` bytes.
  static Digest git_blob(Size size);

  void add(std::string_view bytes);
  // In hexadecimal. Nothing may be added after this.
  std::string finish();

 private:
  explicit Digest(const EVP_MD* algorithm);

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

}  // namespace kogia
