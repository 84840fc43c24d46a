#pragma once

// One HTML file with no outside resources. All text given to it stays text.

#include <string>
#include <string_view>
#include <vector>

namespace kogia {

// Markup that this layer made, as opposed to text from anywhere else.
struct Html {
  std::string markup;
};

// The first row holds the headings, and the first column names the rows.
using TextTable = std::vector<std::vector<std::string>>;

class Page {
 public:
  struct Fact {
    std::string name;
    std::string value;
  };

  // The one part of a page that runs. The script finds `json` in the element with the id "data".
  struct Application {
    std::string_view markup;
    std::string_view style;
    std::string_view script;
  };

  explicit Page(std::string_view title);

  void reload_every(int seconds);
  void heading(std::string_view text);
  void paragraph(std::string_view text);
  void facts(const std::vector<Fact>& facts);
  // `alignment` has a '<' (left) or '>' (right) for each column.
  void table(const TextTable& rows, std::string_view alignment);
  // Figures that follow each other stand side by side where there is room.
  void figure(std::string_view title, std::string_view caption, const Html& chart);
  // Keeps line breaks.
  void quotation(std::string_view text);
  void application(const Application& application, std::string_view json);

  [[nodiscard]] std::string html() const;

 private:
  std::string title_;
  std::string head_;
  std::string body_;
  Application application_;
};

}  // namespace kogia
