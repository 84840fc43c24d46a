#pragma once

#include <map>
#include <string>

namespace kogia {

// For data whose columns have other names: the column that holds each field, such as
// {"prompt", "question"}. docs/training-data.md lists the fields.
using Columns = std::map<std::string, std::string>;

}  // namespace kogia
