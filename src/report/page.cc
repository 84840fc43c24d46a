#include "report/page.h"

#include <fmt/format.h>

#include "report/escape.h"

namespace kogia {
namespace {

// The first six colours are Okabe and Ito's, which stay apart for colour-blind readers.
constexpr std::string_view style = R"(
:root{color-scheme:light dark;--page:#fff;--ink:#1c2128;--faint:#59636e;--rule:#dde1e6;
--panel:#f4f6f8;--c0:#0072b2;--c1:#d55e00;--c2:#009e73;--c3:#cc79a7;--c4:#e69f00;--c5:#56b4e9;
--c6:#6f42c1;--c7:#8c564b;--c8:#7f7f7f;--c9:#8a9a00}
@media(prefers-color-scheme:dark){:root{--page:#14171c;--ink:#e4e8ed;--faint:#9aa4b0;
--rule:#333a44;--panel:#1e232b;--c0:#56b4e9;--c1:#f08a3c;--c2:#2fc79b;--c4:#f0e442;--c5:#2f6fe0;
--c6:#a98cf2;--c7:#b98a70}}
*{box-sizing:border-box}
body{background:var(--page);color:var(--ink);font:15px/1.5 system-ui,sans-serif;margin:0 auto;
max-width:1080px;padding:16px 16px 48px;overflow-wrap:anywhere}
main{display:grid;gap:16px 40px;grid-template-columns:repeat(auto-fill,minmax(min(400px,100%),1fr))}
main>*{grid-column:1/-1;margin:0;min-width:0}
main>figure{grid-column:auto;margin-bottom:8px}
h1{font-size:26px}
h2{font-size:19px;border-bottom:1px solid var(--rule);padding:16px 0 4px}
figcaption b{display:block}
figcaption span,dt,.legend{color:var(--faint);font-size:13px}
dl{display:grid;gap:8px;grid-template-columns:repeat(auto-fill,minmax(160px,1fr))}
dl div,blockquote{background:var(--panel);border-radius:6px;padding:8px 12px}
dd{margin:0;font-size:17px;font-weight:600}
blockquote{white-space:pre-wrap}
.wide{overflow-x:auto}
table{border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums;overflow-wrap:normal}
th,td{border-bottom:1px solid var(--rule);padding:5px 10px;text-align:left;vertical-align:top}
th{vertical-align:bottom}
th.right,td.right{text-align:right}
td.right{white-space:nowrap}
svg{display:block;overflow:visible;width:100%}
text{fill:var(--faint);font-size:12px}
text.cell{fill:var(--ink);pointer-events:none}
.plot{margin:14px 14px 40px 52px}
.grid{stroke:var(--rule)}
.mark{stroke:var(--faint);stroke-dasharray:3 3}
polyline{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round;
vector-effect:non-scaling-stroke}
polyline.faint{stroke-width:1;opacity:.3}
rect,circle{fill:currentColor}
.range{stroke:currentColor;stroke-width:2}
.legend{display:flex;flex-wrap:wrap;gap:0 14px;margin-top:4px}
.legend i{background:currentColor;border-radius:2px;display:inline-block;height:10px;width:10px;
margin-right:5px}
.row{display:flex;gap:12px;justify-content:space-between;font-size:14px;margin-top:8px}
.row span+span{white-space:nowrap;font-variant-numeric:tabular-nums}
.c0{color:var(--c0)}.c1{color:var(--c1)}.c2{color:var(--c2)}.c3{color:var(--c3)}
.c4{color:var(--c4)}.c5{color:var(--c5)}.c6{color:var(--c6)}.c7{color:var(--c7)}
.c8{color:var(--c8)}.c9{color:var(--c9)}.panel{color:var(--panel)}
)";

}  // namespace

Page::Page(std::string_view title) : title_(escape_html(title)) {}

void Page::reload_every(int seconds) {
  head_ = fmt::format("<meta http-equiv='refresh' content='{}'>\n", seconds);
}

void Page::heading(std::string_view text) {
  body_ += fmt::format("<h2>{}</h2>\n", escape_html(text));
}

void Page::paragraph(std::string_view text) {
  body_ += fmt::format("<p>{}</p>\n", escape_html(text));
}

void Page::facts(const std::vector<Fact>& facts) {
  body_ += "<dl>";
  for (const auto& [name, value] : facts) {
    body_ +=
        fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", escape_html(name), escape_html(value));
  }
  body_ += "</dl>\n";
}

void Page::table(const TextTable& rows, std::string_view alignment) {
  body_ += "<div class='wide'><table>\n";
  for (const auto& row : rows) {
    body_ += "<tr>";
    for (std::size_t column = 0; column < row.size(); ++column) {
      body_ += fmt::format("<{0}{1}>{2}</{0}>", &row == &rows.front() ? "th" : "td",
                           alignment.at(column) == '>' ? " class='right'" : "",
                           escape_html(row[column]));
    }
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
}

void Page::figure(std::string_view title, std::string_view caption, const Html& chart) {
  body_ += fmt::format("<figure><figcaption><b>{}</b><span>{}</span></figcaption>\n{}</figure>\n",
                       escape_html(title), escape_html(caption), chart.markup);
}

void Page::quotation(std::string_view text) {
  body_ += fmt::format("<blockquote>{}</blockquote>\n", escape_html(text));
}

void Page::application(const Application& application, std::string_view json) {
  application_ = application;
  body_ += application.markup;
  body_ += "<script id='data' type='application/json'>";
  // JSON has a '<' only within strings, where "</script>" or "<!--" would be read as markup.
  for (const char& c : json) body_ += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  body_ += fmt::format("</script>\n<script type='module'>\n{}</script>\n", application.script);
}

std::string Page::html() const {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'{3}">
{5}<title>{0}</title>
<style>{1}{4}</style>
</head>
<body><main>
<h1>{0}</h1>
{2}</main></body>
</html>
)",
                     title_, style, body_,
                     application_.script.empty() ? "" : "; script-src 'unsafe-inline'",
                     application_.style, head_);
}

}  // namespace kogia
