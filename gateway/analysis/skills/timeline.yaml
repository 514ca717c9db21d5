description: What happened in the trace, in order - launches, scrolls, taps, app switches, jank, ANRs, screen changes.
scene: general

tables:
  launch_scenes:
    title: {en: Launches, zh: 启动}
    requires: [launch_events]
    limit: 500
    columns: &scene {type: text, start_ts: timestamp, end_ts: timestamp, duration_ms: ms, package: text}
  switch_scenes:
    title: {en: App switches, zh: 应用切换}
    requires: [launch_events]
    limit: 500
    columns: *scene
  activity_scenes:
    title: {en: "Touches, drawing and jank", zh: 触摸、绘制与卡顿}
    limit: 2000
    columns: *scene
  anr_scenes:
    title: {en: ANRs and stalls, zh: ANR 与主线程阻塞}
    limit: 500
    columns: *scene
  screen_scenes:
    title: {en: Screen changes, zh: 亮灭屏}
    requires: [screen_events]
    limit: 500
    columns: *scene
