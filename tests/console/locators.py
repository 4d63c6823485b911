"""Finding the console's parts as a reader would, by role and name."""


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name)


def box(within, label):
    return within.get_by_label(label, exact=True)


def give_key(page, key):
    box(page, "Key").fill(key)
    page.keyboard.press("Enter")
