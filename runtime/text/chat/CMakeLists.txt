ropewalk_library(chat
  SOURCES answer_grammar.cc answer_parser.cc answer_syntax.cc call_grammar.cc chat.cc
          chat_template.cc gemma_arguments.cc history.cc raw_text.cc template_probes.cc
          turn_order.cc xml_arguments.cc
  DEPS ropewalk_grammar ropewalk_jinja absl::strings PkgConfig::XXHASH)
target_compile_options(ropewalk_chat PRIVATE -O1)
