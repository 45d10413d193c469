ropewalk_library(tools
  SOURCES answer_grammar.cc answer_parser.cc answer_syntax.cc call_grammar.cc gemma_arguments.cc
          history.cc raw_text.cc template_probes.cc turn_order.cc xml_arguments.cc
  DEPS ropewalk_chat_template ropewalk_grammar absl::strings)
target_compile_options(ropewalk_tools PRIVATE -O1)
