kogia_layer(eval
  SOURCES answers.cc evaluate.cc generate_all.cc question.cc
  USES data scheduling)
kogia_cold(kogia_eval)
