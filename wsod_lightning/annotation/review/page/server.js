// The requests of app.py.

export async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body === undefined ? {} : post).catch(() => {
    throw new Error("wsod review has stopped. Start it again, and open the new address.");
  });
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error), { reply });
  return reply;
}

export function address(item, kind) {
  const mask = kind !== "photo" && item.decision?.mask;
  return `items/${item.number}/${kind}${mask ? `?mask=${mask}` : ""}`;
}

export async function picture(item, kind) {
  const image = new Image();
  image.src = address(item, kind);
  await image.decode().catch(async () => {
    await ask(image.src); // for the server's reason
    throw new Error("The browser cannot show this picture.");
  });
  return image;
}
