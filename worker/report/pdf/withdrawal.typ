#import "parts.typ": *
#let content = json("content.json")
#show: sheet.with(content.frame)

#v(20mm)
#text(size: 28pt, weight: "bold", fill: red)[WITHDRAWN]

#text(size: 12pt, content.advice)

#content.signature

#content.comment
