# Joins the timed programs' lines into one table. `way` is set before each file: own, device or host.
BEGIN { FS = "\t" }
NF != 3 { next }
way == "own" { order[++count] = $1; bare[$1] = $3 }
{ taken[way, $1] = $2 }

function beside(own, other, goal) {
  if (other == "" || other == "-" || other + 0 == 0) return "- | -"
  return sprintf("%s | %.2fx%s", other, own / other, own > goal * other ? " **over**" : "")
}

END {
  print "| Work | Offramp | Bare driver | Ratio | LLVM's device runtime | Ratio | All of LLVM's | Ratio |"
  print "|---|---|---|---|---|---|---|---|"
  for (row = 1; row <= count; row++) {
    name = order[row]
    own = taken["own", name]
    printf "| %s | %s | %s | %s | %s |\n", name, own, beside(own, bare[name], 1.1),
      beside(own, taken["device", name], 1), beside(own, taken["host", name], 1)
  }
}
