kogia_test(chat constraint_test.cc deepseek_test.cc formats.cc prompt_test.cc reply_test.cc
           transcript_test.cc)
