#include "engine/report/page.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engine/report/line_chart.h"

namespace orrery::report {
namespace {

constexpr size_t kLongestUnbrokenCell = 20;
constexpr std::string_view kStyle = R"(
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: white; max-width: 900px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em }
h2 { font-size: 1.2em; margin-top: 2em; padding-top: 0.8em; border-top: 1px solid #ddd }
pre { background: #f4f4f4; padding: 0.6em 0.8em; white-space: pre-wrap; overflow-wrap: anywhere; font-size: 13px }
dl { display: flex; flex-wrap: wrap; gap: 0.8em 2.4em }
dt { color: #666; font-size: 13px }
dd { margin: 0; font-size: 1.5em; font-weight: 600 }
.warning { border-left: 3px solid #f28e2b; padding-left: 0.8em }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; margin: 1em 0 }
th, td { text-align: right; padding: 0.25em 0.7em; border-bottom: 1px solid #e6e6e6 }
td.short { white-space: nowrap }
th:first-child, td:first-child { text-align: left }
figure { margin: 1.2em 0 }
figcaption { text-align: right; font-size: 12px }
img { max-width: 100% }
)";

}  // namespace

void Page::Heading(std::string_view text) { absl::StrAppend(&body_, "<h2>", XmlText(text), "</h2>\n"); }
void Page::Paragraph(std::string_view text) { absl::StrAppend(&body_, "<p>", XmlText(text), "</p>\n"); }
void Page::Code(std::string_view text) { absl::StrAppend(&body_, "<pre>", XmlText(text), "</pre>\n"); }
void Page::Warning(std::string_view text) { absl::StrAppend(&body_, "<p class=\"warning\">", XmlText(text), "</p>\n"); }

void Page::Answer(const std::vector<std::pair<std::string, std::string>>& figures) {
  body_ += "<dl>\n";
  for (const auto& [label, value] : figures) {
    absl::StrAppend(&body_, "<div><dt>", XmlText(label), "</dt><dd>", XmlText(value), "</dd></div>\n");
  }
  body_ += "</dl>\n";
}

void Page::AddTable(const Table& table) {
  body_ += "<div class=\"table\"><table>\n";
  for (size_t row = 0; row < table.size(); ++row) {
    body_ += "<tr>";
    for (const std::string& cell : table[row]) {
      absl::StrAppendFormat(&body_, "<%1$s%2$s>%3$s</%1$s>", row == 0 ? "th" : "td",
                            cell.size() <= kLongestUnbrokenCell ? " class=\"short\"" : "", XmlText(cell));
    }
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
}

void Page::Chart(std::string_view name, std::string svg) {
  std::string stem(name.substr(0, 64));
  std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  const std::string file = absl::StrFormat("%02d-%s.svg", charts_.size() + 1, stem);
  absl::StrAppendFormat(
      &body_,
      "<figure><img alt=\"%1$s\" src=\"data:image/svg+xml;base64,%2$s\">\n<figcaption><a download=\"%3$s\" "
      "href=\"data:image/svg+xml;base64,%2$s\">Save as SVG</a></figcaption></figure>\n",
      XmlText(name), absl::Base64Escape(svg), file);
  charts_.emplace_back(file, std::move(svg));
}

std::string Page::Html(std::string_view title) const {
  return absl::StrCat(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src "
      "'unsafe-inline'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width\">\n<title>",
      XmlText(title), "</title>\n<style>", kStyle, "</style>\n<h1>", XmlText(title), "</h1>\n", body_, "</html>\n");
}

}  // namespace orrery::report
