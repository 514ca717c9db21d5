# The words for what browser.sql finds in a long task.
phrases:
  web_work:
    "*":
      en: "[Its script is {script}. ][Its busiest function is {function}. ][Style and layout took {layout_ms} ms of it.]"
      zh: "[其脚本是 {script}。][其中最忙的函数是 {function}。][其中样式计算和布局耗时 {layout_ms} ms。]"
  web_advice:
    "*":
      en: "Split long tasks so that input and painting can run between the parts.[ {layout_ms:layout_advice}]"
      zh: "拆分长任务，让输入和绘制能在其间执行。[{layout_ms:layout_advice}]"
  layout_advice:
    "*":
      en: Read sizes and positions before changing styles, not in turns, so that layout runs once.
      zh: 先读取尺寸和位置，再修改样式，不要交替进行，这样布局只需执行一次。
