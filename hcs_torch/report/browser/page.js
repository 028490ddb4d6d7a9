// Starts the page.
import { startCards } from "card";
import { link } from "names";
import { mount, ON_PAGE } from "parts";

const LISTED_NAME = /((?<=[(,:] ?|and )[^\s,;()]*[A-Z][^\s,;()]*[^\s,;().])/;

/** Names that the summary lists lead to their cards. */
function linkSummary() {
  for (const line of document.querySelectorAll(".answer p")) {
    for (const node of [...line.childNodes].filter((child) => child instanceof Text)) {
      node.replaceWith(...node.data.split(LISTED_NAME).map((piece, at) => (at % 2 ? link(piece) : piece)));
    }
  }
}

function markCurrentSection() {
  const links = [...document.querySelectorAll("nav a")];
  const current =
    links.findLast(({ hash }) => document.querySelector(hash).getBoundingClientRect().top < innerHeight / 4) ??
    links[0];
  for (const each of links) each.classList.toggle("current", each === current);
}

startCards();
linkSummary();
mount(document.querySelector("main"), ON_PAGE);
markCurrentSection();
addEventListener("scroll", markCurrentSection, { passive: true });
document.body.classList.add("ready");
