// What the report and the withdrawal share.

#let muted = rgb("#555c66")
#let rule = rgb("#c9ced6")
#let red = rgb("#b3261e")
#let amber = rgb("#8a5300")
#let note(body) = text(size: 8pt, fill: muted, body)

// Every page names the patient and says whether the report stands.
#let sheet(frame, body) = {
  set document(title: "Cardiac MRI report", author: "cinebeat")
  set text(font: ("Noto Sans", "DejaVu Sans"), size: 9pt, lang: "en", ligatures: false)
  set par(leading: 0.55em, spacing: 0.9em)
  set table(stroke: (bottom: 0.4pt + rule, top: none, x: none), inset: (x: 4pt, y: 3.2pt))
  show heading: set text(size: 11pt)
  show heading: set block(above: 1.3em, below: 0.7em)
  set page(
    paper: "a4",
    margin: (x: 16mm, top: if frame.stamp == none { 22mm } else { 31mm }, bottom: 20mm),
    header-ascent: 4mm,
    header: {
      if frame.stamp != none {
        block(width: 100%, stroke: 1.2pt + red, inset: 4pt, below: 6pt, text(fill: red, strong(frame.stamp)))
      }
      grid(
        columns: (1fr, auto),
        column-gutter: 8pt,
        align: bottom,
        note(frame.patient.map(part => "\u{2068}" + part + "\u{2069}").join("  ·  ")),
        text(size: 8pt, fill: if frame.signed { muted } else { amber }, strong(frame.state)),
      )
    },
    footer: context note[#frame.footer #h(1fr) Page #counter(page).display("1 of 1", both: true)],
  )
  grid(
    columns: (auto, 1fr),
    column-gutter: 12pt,
    align: (bottom, bottom + right),
    text(size: 17pt, weight: "bold")[Cardiac MRI report], frame.organisation,
  )
  line(length: 100%, stroke: 1pt)
  grid(
    columns: (1fr, 1.25fr),
    column-gutter: 12pt,
    ..frame.particulars.map(rows => grid(
      columns: (19mm, 1fr),
      row-gutter: 5.5pt,
      align: left,
      ..rows.map(((name, value)) => (
        text(fill: muted, name),
        text(weight: if name == "Patient" { "bold" } else { "regular" }, value),
      )).flatten(),
    )),
  )
  body
}

#let headed(columns, align, headings, cells) = table(
  columns: columns,
  align: align,
  inset: (x: 4pt, y: 2.6pt),
  table.header(..headings.map(note)),
  ..cells,
)

#let chart(drawn, width) = {
  let unit = width / drawn.width
  let at(point) = (point.at(0) * unit, point.at(1) * unit)
  block(width: width, breakable: false, {
    align(center, strong(drawn.title))
    box(width: width, height: drawn.height * unit, {
      for area in drawn.areas { place(polygon(fill: rgb(..area.colour), ..area.points.map(at))) }
      for trace in drawn.lines {
        let (first, ..rest) = trace.points.map(at)
        let stroke = rgb(..trace.colour) + trace.width * unit
        place(curve(stroke: stroke, curve.move(first), ..rest.map(curve.line)))
      }
      for each in drawn.texts {
        let (side, sign) = (start: (left, 0), middle: (center, 0.5), end: (right, 1)).at(each.anchor)
        place(
          side + horizon,
          dx: each.x * unit - sign * width,
          dy: (each.y - drawn.height / 2) * unit,
          text(size: 7.5pt, fill: rgb(..each.colour), each.text),
        )
      }
    })
  })
}
