kogia_layer(report
  SOURCES axis.cc candidates.cc charts.cc compare.cc comparison.cc comparison_page.cc curve.cc
          escape.cc inspection.cc page.cc plan_page.cc predictions.cc recipe_config.cc recorder.cc
          report.cc shown.cc training_charts.cc
  USES train)
kogia_cold(kogia_report)
kogia_embed(kogia_report inspection page.html page.css
  "data.js draw.js attention.js matrix.js heads.js indexer.js experts.js mixing.js predictions.js
   lens.js text.js page.js")
