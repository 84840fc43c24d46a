kogia_layer(speculation
  SOURCES draft_policy.cc drafter.cc lookup.cc module_drafter.cc
  USES sampling)
