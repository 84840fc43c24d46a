#pragma once

#include "replies.h"
#include "support/support.h"

namespace kogia::test {

inline void expect_language(const Grammar& grammar, Rule rule,
                            const std::vector<std::string>& inside,
                            const std::vector<std::string>& outside) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    for (const std::string& text : inside) EXPECT_TRUE(admits(grammar, rule, text, seed)) << text;
    for (const std::string& text : outside) EXPECT_FALSE(admits(grammar, rule, text, seed)) << text;
  }
}

}  // namespace kogia::test
