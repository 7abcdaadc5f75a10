"""The web page, in real Chromium."""

import csv
import json

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from shipped import MINUTES, copy_example

MARKUP = "<img src=x onerror=alert(1)>"


def await_task(page, key):
    """Until its documents are in sight."""
    expect(page.locator(".inbox .heading .key")).to_have_text(key)
    expect(page.locator(".stage")).to_have_attribute("aria-busy", "false")


def test_a_person_rejects_one_mask_and_the_run_finishes_without_it(project, site, visitor):
    copy_example("tissue", project.root)
    # The tests' own Python has the packages.
    for file in ("levada.yaml", "review.yaml"):
        project.edit(file, "pip: [numpy, pillow]\n", "")
    site.serve(jobs=2).add_user("ann", "pathologist")
    project.levada("submit", "review.yaml", "--server", project.home / "join")

    page = visitor("ann")
    expect(page.locator(".queue button")).to_have_count(8, timeout=MINUTES * 1000)
    slides = page.locator(".queue .key").all_inner_texts()
    page.locator(".queue button").first.click()
    for slide in slides:
        await_task(page, slide)
        mask = page.locator("figure", has_text="mask").locator("img")
        with Image.open(project.root / f"slides/{slide}.png") as scan:
            assert mask.evaluate("it => [it.naturalWidth, it.naturalHeight]") == list(scan.size)
        if slide == "he-cmu1-3":
            page.keyboard.press("t")
            page.keyboard.type("any glass is in it")
            page.keyboard.press("Escape")
        page.keyboard.press("n" if slide == "he-cmu1-3" else "y")
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()

    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="tissue_review").click()
    expect(page.locator("h1 .badge")).to_have_text("done", timeout=MINUTES * 1000)
    expect(page.locator("[data-step=accepted] title")).to_contain_text("1 skipped")
    project.levada("results", "1", "got", "--server", project.home / "join")

    def table(name):
        with open(next(project.root.glob(f"got/**/{name}")), encoding="utf-8-sig") as file:
            return {row["key"]: row for row in csv.DictReader(file)}

    assert set(table("tissue.csv")) == set(slides) - {"he-cmu1-3"}
    assert table("verdicts.csv")["he-cmu1-3"]["note"] == "any glass is in it"


def test_every_kind_of_field_and_two_people_at_one_task(project, site, visitor):
    project.workflow("""
        inputs: {cases: {values: [a, b, c, d]}}
        steps:
          grade:
            each: {case: cases}
            ask:
              role: grader
              form:
                usable: boolean
                grade: [low, 2, high]
                cells: {type: number, min: 0}
                note: text
                drawing: file
    """)
    project.run(code=3)
    site.serve()
    for name in ("ann", "bo"):
        site.add_user(name, "grader")
    ann, bo = visitor("ann"), visitor("bo")
    expect(ann.locator(".queue .key")).to_have_count(4)
    first, second, third, fourth = ann.locator(".queue .key").all_inner_texts()

    await_task(ann, first)
    await_task(bo, first)
    # Bo's list stands still, as it does between two looks.
    bo.route("**/api/tasks?*", lambda route: route.abort())
    ann.get_by_label("drawing").set_input_files(project.write("edge.svg", "<svg/>"))
    ann.get_by_label("note").fill("ünusual")
    for key in ["Escape", "y", "2", *"12.5", "Enter"]:
        ann.keyboard.press(key)
    expect(ann.locator(".byline")).to_contain_text("1 answered")
    for key in ["n", "1", "0", "Enter"]:
        bo.keyboard.press(key)
    expect(bo.locator(".toast")).to_contain_text("was not taken")
    expect(bo.locator(".toast")).to_contain_text("ann")
    bo.unroute("**/api/tasks?*")

    await_task(ann, second)
    await_task(bo, second)
    ann.keyboard.press("Enter")
    expect(ann.locator(".lacking")).to_have_count(3)
    ann.keyboard.press("c")
    expect(ann.locator(".handling")).to_contain_text("With you")
    expect(bo.locator(".handling .notice")).to_be_visible()
    ann.keyboard.press("j")
    await_task(ann, third)
    ann.get_by_label("Reassign to").select_option("bo")
    ann.get_by_role("button", name="Reassign").click()
    await_task(ann, fourth)
    tasks = project.levada("tasks", "--json").json
    assert {it["key"]: it["assignee"] for it in tasks} == {second: "ann", third: "bo", fourth: None}

    project.run(code=3)
    answer = {"usable": True, "grade": 2, "cells": 12.5, "note": "ünusual", "drawing": "edge.svg"}
    assert json.loads(project.cat("grade", first)) == answer
    assert project.cat("grade.drawing", first) == "<svg/>"


def test_a_number_reaches_the_server_as_it_was_typed(project, site, visitor):
    project.workflow("steps: {grade: {ask: {role: r, form: {ok: boolean, share: number}}}}")
    project.run(code=3)
    site.serve().add_user("ann", "r")
    page = visitor("ann")
    expect(page.locator(".stage")).to_have_attribute("aria-busy", "false")
    for key in ["Y", *"0,5", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".toast")).to_contain_text("not `0,5`")
    page.get_by_label("share").fill("0.5")
    expect(page.locator(".stage")).to_have_attribute("aria-busy", "false")
    page.keyboard.press("Enter")
    expect(page.locator(".byline")).to_contain_text("1 answered")
    assert site.get("tasks/1")["answer"] == {"ok": True, "share": 0.5}


def test_a_task_is_answered_only_once_its_documents_were_shown(project, site, visitor):
    project.write("in/b.png", b"\x89PNG\r\n\x1a\n and no more")
    Image.new("L", (8, 8)).save(project.root / "in/a.png")
    project.workflow("""
        inputs: {scans: in/*}
        steps: {look: {each: {x: scans}, ask: {role: r, form: {ok: boolean}}}}
    """)
    project.run(code=3)
    site.serve().add_user("ann", "r")
    page = visitor("ann")
    anyway = page.get_by_role("button", name="Answer anyway")
    page.route("**/picture", lambda route: route.abort())
    page.reload()
    page.locator(".queue button", has=page.get_by_text("a", exact=True)).click()
    await_task(page, "a")
    expect(anyway).to_be_visible()
    page.keyboard.press("y")
    # Another run asks the same while the picture is away.
    project.run(code=3)
    page.unroute("**/picture")
    expect(page.locator(".picture img")).to_have_js_property("naturalWidth", 8)
    expect(anyway).to_be_hidden()
    assert len(site.server.owner.tasks()) == 2
    page.keyboard.press("n")

    await_task(page, "b")
    anyway.click()
    page.keyboard.press("n")
    expect(page.locator(".byline")).to_contain_text("2 answered")
    assert [it["answer"] for it in site.get("tasks", all="true")["tasks"]] == [{"ok": False}] * 2


def test_each_page_of_a_local_run_shows_text_as_text(project, site, visitor):
    script = '<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)" width="9" height="9"/>'
    project.files({f"in/{MARKUP}.html": "<script>alert(1)</script>", "in/a #?&%.svg": script})
    project.write("in/table.csv", f"{MARKUP},n\n{MARKUP},1\n")
    Image.fromarray(np.zeros((8, 8), np.uint8)).save(project.root / "in/dark.png")
    project.workflow("""
        name: pages
        inputs: {files: "in/*"}
        steps:
          size:
            each: {file: files}
            run: |
              echo "$key" >&2
              [[ $key != "<"* ]]
              wc -c < "$file"
    """)
    project.run(code=1)
    site.serve()
    page = visitor()

    def follow(name, within="#page"):
        page.locator(within).get_by_role("link", name=name).first.click()

    follow("pages")
    expect(page.locator("[data-step=size] .counts")).to_have_text("3 executed, 1 failed")
    follow("Timeline", ".tabs")
    expect(page.locator("rect.bar")).to_have_count(4)
    track = page.locator(".track").bounding_box()
    page.mouse.move(track["x"] + track["width"] / 4, track["y"] + 4)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] / 2, track["y"] + 4)
    page.mouse.up()
    expect(page.get_by_role("link", name="Whole run")).to_be_visible()
    follow("Failures", ".tabs")
    expect(page.locator(".failure .log")).to_have_text(MARKUP)
    follow(MARKUP, ".failure")
    follow(MARKUP, "[aria-label=Took]")
    expect(page.locator(".preview pre")).to_have_text("<script>alert(1)</script>")

    follow("Documents", ".tabs")
    follow("table", "tbody")
    expect(page.locator(".preview td")).to_have_text([MARKUP, "1"])
    follow("Documents", ".tabs")
    page.get_by_label("Search").fill("#?&")
    expect(page.locator(".pager")).to_have_text("1 document")
    page.reload()
    expect(page.locator(".pager")).to_have_text("1 document")
    follow("a #?&%")
    expect(page.locator(".picture img")).to_have_js_property("naturalWidth", 9)
    follow("size", "[aria-label='Used by']")
    expect(page.locator(".preview pre")).to_have_text(str(len(script)))
    follow("files", "[aria-label='Made from']")
    expect(page.locator(".picture img")).to_be_visible()

    project.levada("history", "lab/freezer", "--add", "3", "--add", "5", "--add", "4")
    follow("History", "#bar")
    follow("lab", ".side")
    expect(page.locator(".chart h3")).to_have_text(["freezer"])
    expect(page.locator(".chart circle")).to_have_count(3)
    expect(page.locator(".chart .note")).to_contain_text("mean 4")

    follow("Workers", "#bar")
    expect(page.locator("tr", has_text="this machine").locator("td").last).to_have_text("4")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()
