kogia_layer(report
  SOURCES axis.cc charts.cc compare.cc comparison.cc comparison_page.cc curve.cc entrants.cc
          expert_load.cc page.cc plan_page.cc report.cc training_charts.cc
  USES generation train)
kogia_cold(kogia_report)
