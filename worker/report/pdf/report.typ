#import "parts.typ": *
#let content = json("content.json")
#show: sheet.with(content.frame)

#show regex("(mL|g)/m²"): box

#let marked(mark, body) = if mark == "" { body } else {
  text(weight: "bold", fill: if mark == "borderline" { amber } else { red }, body)
}

= Impression
#block(width: 100%, fill: rgb("#f1f3f6"), inset: 8pt, radius: 3pt)[
  #text(size: 10.5pt, content.impression)

  #for sentence in content.beside-impression { par(sentence) }
]
#content.pattern #note(content.scope)

#if content.comment != "" [*Reviewer's comment:* #content.comment]

#text(fill: if content.frame.signed { black } else { amber }, strong(content.signature)) #content.amendment

#if content.cautions.len() > 0 [
  = Cautions
  #list(..content.cautions)
]

= Ventricular size and function
#let side = ("Value", "90% interval", "Range", "")
#table(
  columns: (1fr, ..(12mm, auto, auto, 17.5mm) * 2),
  align: (left, ..(right, right, right, left) * 2),
  table.header(
    [], table.cell(colspan: 4, align: center)[*Left ventricle*], table.cell(colspan: 4, align: center)[*Right ventricle*],
    [], ..(side * 2).map(note),
  ),
  ..content.values.map(((name, ..sides)) => (
    name,
    sides.map(((value, interval, range, mark)) => (
      marked(mark, value), note(interval), note(range), text(size: 8pt, marked(mark, mark)),
    )),
  )).flatten(),
)
#content.thickest

#if content.findings.len() > 0 { note(list(..content.findings)) }

#note(content.basis)

#if content.change != none {
  block(breakable: false, above: 1.6em)[
    = Change since the last study
    #headed(
      (1fr, auto, auto, auto, auto),
      (left, right, right, right, left),
      ("", content.change.since, "Now", "Change", ""),
      content.change.rows.map(row => row.cells.map(cell => if row.exceeds { strong(cell) } else { cell })).flatten(),
    )
    #note(content.change.note)
  ]
}

#block(breakable: false, above: 1.6em)[
  = Wall motion
  #headed(
    (1fr, 1fr, auto, auto),
    (left, left, right, right),
    ("Segment", "Reviewer's score", "Thickening (%)", "ED thickness (mm)"),
    content.segments.map(row => row.cells.map(cell => if row.abnormal { strong(cell) } else { cell })).flatten(),
  )
  #note(content.segment-note)
]

#grid(columns: (1fr,) * 3, align: center, ..content.charts.map(drawn => chart(drawn, 52mm)))

= Method
#for sentence in content.method { par(text(size: 8pt, sentence)) }

#block(breakable: false, width: 100%, above: 1.6em)[
  #for (name, title) in content.pictures [
    = #title
    #align(center, image(name + ".svg", width: 100%, height: 96mm, fit: "contain"))
  ]
  #note(content.legend)
]

#pagebreak(weak: true)
= Appendix: the suggested pattern
#content.suggested

#if content.steps.len() > 0 { note(content.scoring) }
#for step in content.steps {
  block(breakable: false)[
    #headed(
      (1fr, 26mm, 26mm, 16mm),
      (left, right, right, right),
      (text(size: 9pt, fill: black, strong(step.title)), "This patient", "Average", "Share"),
      (step.rows.slice(0, -1), step.rows.last().map(strong)).flatten(),
    )
    #block(above: 5pt, inset: (x: 4pt), note(step.odds))
  ]
}

#if content.saliency != none {
  block(breakable: false, above: 1.6em)[
    = Appendix: motion saliency
    #grid(
      columns: (40mm, 40mm, 1fr),
      gutter: 6pt,
      ..content.saliency.pictures.map(((name, title)) => [#image(name + ".svg", width: 100%) #block(above: 4pt, note(title))]),
      headed((1fr, auto, auto), (left, right, right), ("Dispersion", "ED", "ES"), content.saliency.rows.flatten()),
    )
    #note(content.saliency.note)
  ]
}
