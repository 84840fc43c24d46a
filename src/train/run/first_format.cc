#include "train/run/first_format.h"

#include <algorithm>
#include <set>

namespace kogia {

DataSplit first_format_data(const SplitRequest& request) {
  namespace fs = std::filesystem;
  DataListing listing = request.listing;
  listing.by_extension = true;
  DataFiles data = list_data_files(request.data, listing);
  if (request.valid.empty()) return {documents_in(data), {}};

  // Validation files were left out of folders, unless they were named or were all of the data.
  const DataFiles valid = list_data_files(request.valid, listing);
  std::set<fs::path> left_out;
  for (const DataFile& file : valid.files) left_out.insert(fs::canonical(file.path));
  for (const fs::path& named : request.data) left_out.erase(fs::canonical(named));
  const auto is_left_out = [&](const DataFile& file) {
    return left_out.contains(fs::canonical(file.path));
  };
  if (!std::ranges::all_of(data.files, is_left_out)) std::erase_if(data.files, is_left_out);
  return {documents_in(data), documents_in(valid)};
}

}  // namespace kogia
