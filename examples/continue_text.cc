// Continues a text, printing it as it comes:
//   continue_text HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is"

#include <kogia/error.h>
#include <kogia/generate.h>
#include <kogia/hub.h>
#include <kogia/model.h>
#include <kogia/tokenizer.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: continue_text MODEL TEXT\n";
    return 2;
  }
  try {
    const std::filesystem::path folder = kogia::locate(argv[1]);
    const kogia::Tokenizer tokenizer(folder);
    const kogia::Model model(folder);
    kogia::Sequence sequence(model);

    kogia::GenerateOptions options = kogia::generation_defaults(folder, &tokenizer);
    for (const std::string& notice : options.notices) std::cerr << notice << '\n';
    options.max_tokens = 32;
    kogia::generate(
        sequence, tokenizer.encode_prompt(argv[2]), &tokenizer, options,
        [](std::int32_t /*id*/, std::string_view text) { std::cout << text << std::flush; });
    std::cout << '\n';
  } catch (const kogia::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
