"""The fixed colours: Okabe and Ito's, which differ for colour-blind readers and in greyscale."""

INK = "#222222"
MUTED = "#555555"
WHITE = "#FFFFFF"
NODE = "#A9D7F2"
ISOMETRY = "#EDEDED"
CENTER = "#E69F00"
HIGHLIGHT = "#D55E00"
SERIES = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
