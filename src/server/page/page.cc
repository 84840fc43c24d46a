#include "server/page/page.h"

#include <array>

namespace kogia::server {
namespace {

struct PageFile {
  std::string_view path;
  std::string_view type;
};

constexpr std::array<PageFile, 3> page_files{{{"/", "text/html; charset=utf-8"},
                                              {"/page.css", "text/css; charset=utf-8"},
                                              {"/page.js", "text/javascript; charset=utf-8"}}};
constexpr std::array<std::string_view, page_files.size()> page_texts{
#include "page_files.inc"
};

// Even if markup did get into the page, it could run nothing and reach no other host.
constexpr std::string_view page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

}  // namespace

bool serve_page(Connection& connection) {
  const RequestHead& head = connection.head();
  if (head.method != "GET" && head.method != "HEAD") return false;
  for (std::size_t i = 0; i < page_files.size(); ++i) {
    if (head.path != page_files[i].path) continue;
    connection.add_header("Content-Security-Policy", page_policy);
    connection.respond(200, page_files[i].type, page_texts[i]);
    return true;
  }
  return false;
}

}  // namespace kogia::server
