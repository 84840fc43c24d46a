#include "server/page/markdown.h"

#include <cmark-gfm-core-extensions.h>
#include <fmt/format.h>

#include <cstdlib>
#include <mutex>
#include <nlohmann/json.hpp>
#include <unordered_set>

namespace kogia::server {
namespace {

constexpr std::size_t longest_markdown = 256'000;
constexpr std::size_t most_markdown_memory = 128'000'000;  // freed blocks included
constexpr std::chrono::seconds longest_rendering(1);

// Owns all that cmark allocates for one text. Some tables and links take it quadratic time or
// memory, and it aborts if an allocation fails, so past the limits this throws through it.
class MarkdownHeap {
 public:
  MarkdownHeap() { current = this; }
  MarkdownHeap(const MarkdownHeap&) = delete;
  MarkdownHeap& operator=(const MarkdownHeap&) = delete;
  ~MarkdownHeap() {
    for (void* block : blocks_) std::free(block);
    current = nullptr;
  }

  cmark_mem functions{[](std::size_t count, std::size_t size) {
                        current->spend(count * size);
                        return current->own(std::calloc(count, size));
                      },
                      [](void* block, std::size_t bytes) {
                        current->spend(bytes);
                        current->blocks_.erase(block);
                        return current->own(std::realloc(block, bytes));
                      },
                      [](void* block) {
                        current->blocks_.erase(block);
                        std::free(block);
                      }};

 private:
  void spend(std::size_t bytes) {
    spent_ += bytes;
    if (spent_ > most_markdown_memory || Clock::now() > deadline_) {
      throw Refusal(400, "text takes too much work to render", "", "text");
    }
  }

  void* own(void* block) {
    if (block == nullptr) throw std::bad_alloc();
    blocks_.insert(block);
    return block;
  }

  static inline MarkdownHeap* current = nullptr;
  std::unordered_set<void*> blocks_;
  std::size_t spent_ = 0;
  Clock::time_point deadline_ = Clock::now() + longest_rendering;
};

// What stands for a node that holds HTML or a picture; null for any other. cmark would drop HTML.
cmark_node* harmless_twin(cmark_node* node, cmark_mem* memory) {
  const cmark_node_type type = cmark_node_get_type(node);
  if (type == CMARK_NODE_IMAGE) {
    cmark_node* const link = cmark_node_new_with_mem(CMARK_NODE_LINK, memory);
    cmark_node_set_url(link, cmark_node_get_url(node));
    while (cmark_node* child = cmark_node_first_child(node)) cmark_node_append_child(link, child);
    return link;
  }
  if (type != CMARK_NODE_HTML_INLINE && type != CMARK_NODE_HTML_BLOCK) return nullptr;
  cmark_node* const text = cmark_node_new_with_mem(
      type == CMARK_NODE_HTML_BLOCK ? CMARK_NODE_CODE_BLOCK : CMARK_NODE_TEXT, memory);
  cmark_node_set_literal(text, cmark_node_get_literal(node));
  return text;
}

std::string markdown_html(std::string_view text) {
  static std::mutex mutex;  // cmark's extensions change its global tables
  const std::lock_guard lock(mutex);
  cmark_gfm_core_extensions_ensure_registered();
  MarkdownHeap heap;
  const int options = CMARK_OPT_HARDBREAKS | CMARK_OPT_STRIKETHROUGH_DOUBLE_TILDE;
  cmark_parser* const parser = cmark_parser_new_with_mem(options, &heap.functions);
  for (const char* name : {"table", "strikethrough", "autolink", "tasklist"}) {
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension(name));
  }
  cmark_parser_feed(parser, text.data(), text.size());
  cmark_node* const root = cmark_parser_finish(parser);

  std::vector<cmark_node*> nodes;
  for (cmark_iter* const walk = cmark_iter_new(root); cmark_iter_next(walk) != CMARK_EVENT_DONE;) {
    if (cmark_iter_get_event_type(walk) == CMARK_EVENT_ENTER) {
      nodes.push_back(cmark_iter_get_node(walk));
    }
  }
  for (cmark_node* node : nodes) {
    if (cmark_node* twin = harmless_twin(node, &heap.functions)) cmark_node_replace(node, twin);
  }
  return cmark_render_html(root, options, cmark_parser_get_syntax_extensions(parser));
}

}  // namespace

Document render_markdown(const Request& request) {
  const Field text = request.body["text"];
  if (text.text().size() > longest_markdown) {
    text.refuse(fmt::format("has over {} bytes", longest_markdown));
  }
  return {{"html", markdown_html(text.text())}};
}

}  // namespace kogia::server
