#pragma once

// The rows of JSON, JSON Lines, CSV and Parquet files.

#include <functional>

#include "base/json_place.h"
#include "kogia/data.h"
#include "kogia/progress.h"
#include "train/data/data_files.h"
#include "train/data/line_reader.h"

namespace kogia {

using RowJson = nlohmann::ordered_json;

// A row, or a value in one. Its errors name the file and the line.
class Row : public JsonPlace<Row, RowJson> {
 public:
  // Both must outlast it.
  Row(const RowJson& value, const std::string& place) : JsonPlace(value), place_(&place) {}

  [[nodiscard]] const std::string& place() const { return *place_; }
  // The first of these members that it has, or else the absent first.
  [[nodiscard]] Row any_of(std::initializer_list<std::string_view> keys) const;
  // Text, or a number or a truth value as text.
  [[nodiscard]] std::string written() const;
  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  const std::string* place_;
};

// Fails for a field that kogia never reads.
void check_columns(const Columns& columns);

class RowReader {
 public:
  // The file must not be plain text.
  RowReader(const DataFile& file, const Columns& columns);

  // Valid until the next call. Each chosen column is there under its field's name.
  std::optional<Row> next();
  [[nodiscard]] Size bytes_read() const { return lines_.bytes_read(); }

 private:
  bool add_line();
  bool read_line();
  bool read_value();
  std::optional<std::vector<std::string>> read_cells();
  bool read_record();
  void choose_columns();

  DataFile::Kind kind_;
  const Columns& columns_;
  LineReader lines_;
  std::string text_;  // not yet parsed from `at_` on
  std::size_t at_ = 0;
  bool in_list_ = false;
  std::vector<std::string> header_;
  char delimiter_ = ',';
  RowJson row_;
  std::string place_;
  RowJson inner_ = RowJson::array();  // rows that came as one object's list
  std::size_t next_inner_ = 0;
  std::string outer_place_;
};

// Calls `visit` for the rows of all files, while it returns true. Rows with no values are skipped.
void for_rows_in(const DataFiles& data, const Columns& columns, std::string_view task,
                 const ProgressCallback& progress, const std::function<bool(const Row&)>& visit);

}  // namespace kogia
