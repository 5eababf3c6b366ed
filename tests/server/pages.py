"""Finding things on the page."""

PHONE = {"viewport": {"width": 375, "height": 760}, "has_touch": True, "is_mobile": True}


def names(page):
    return page.locator(".list > table tr.run a.name")


def panel(page, title):
    return page.get_by_role("region", name=title)


def menu(page, title):
    return page.get_by_role("combobox", name=title, exact=True)


def button(page, text):
    return page.get_by_role("button", name=text, exact=True)


def sign(page, text):
    page.get_by_role("dialog").get_by_label("Your name").fill("ana")
    page.get_by_role("dialog").get_by_role("button", name=text).click()


def fact(page, title):
    return page.locator(".facts div", has=page.get_by_text(title, exact=True)).locator("dd")
